// What viewer.py wrote into the page.
export const data = JSON.parse(document.getElementById("viewer-data").textContent);
export const [nx, ny, nz] = data.grid;

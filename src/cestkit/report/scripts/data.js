// What viewer.py wrote into the page.
export const data = JSON.parse(document.getElementById("viewer-data").textContent);
data.slices = Array.from(document.querySelectorAll(".slice-data"), (script) => JSON.parse(script.textContent));
export const [nx, ny, nz] = data.grid;

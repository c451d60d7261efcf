// Small helpers for the document and for text.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Plotly reads tags in its texts, but users' names are plain text.
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
export const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const FONT = { family: "Arial, Helvetica, sans-serif", size: 12, color: "#1c2330" };
export const AXIS = { showline: true, linecolor: FONT.color, ticks: "outside", ticklen: 3, gridcolor: "#eceef1", zeroline: false };

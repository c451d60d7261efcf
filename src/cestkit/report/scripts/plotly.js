// Plotly, which the page holds deflated, at a third of its size.
import { byId, element } from "page";
import { inflate } from "unpack";

const source = await inflate(byId("plotly-source").textContent);
document.head.append(element("script", { textContent: new TextDecoder().decode(source) }));
export const { Plotly } = window;

// With a view box, the style for print can scale a plot to the paper.
const pictures = () => document.querySelectorAll("svg.main-svg");
addEventListener("beforeprint", () => pictures().forEach((svg) => svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`)));
addEventListener("afterprint", () => pictures().forEach((svg) => svg.removeAttribute("viewBox")));

// Plotly, which the page holds deflated, at a third of its size.
import { byId, element } from "page";
import { inflate } from "unpack";

const source = await inflate(byId("plotly-source").textContent);
document.head.append(element("script", { textContent: new TextDecoder().decode(source) }));
export const { Plotly } = window;

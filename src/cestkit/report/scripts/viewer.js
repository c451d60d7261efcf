// The viewer: connects the parts, and shows a state.
import { listenToControls, showControls } from "controls";
import { listenToDownloads, seriesOf } from "downloads";
import { extents } from "drawing";
import { imageCaption, imageFigure } from "image";
import { mapMeans, regionValues } from "means";
import { recall, remember } from "memory";
import { byId } from "page";
import { listenToPlot, plotCaption, plotFigure } from "plot";
import { Plotly } from "plotly";
import { listenToPad, placePad } from "pointer";
import { listenToRegions, showRegions } from "regions";
import { imageOf } from "slices";
import { showWith, state, update } from "state";
import { showRegionValues, showVoxelValues } from "values";
import { viewOf } from "view";
import { voxelName, voxelValues } from "voxel";

const PLOT_CONFIG = { displayModeBar: false, responsive: true, doubleClick: false };

// All is unpacked before anything changes on the page, so that its parts never show different data.
async function show(shown) {
  remember(shown);
  const view = viewOf(shown);
  const { drawing, active, subject } = shown;
  const [image, series, meanOf, values] = await Promise.all([
    imageOf(shown.z, view.map),
    seriesOf(shown, view),
    mapMeans(drawing, view.map),
    subject === "voxel" ? voxelValues(shown, view) : regionValues(drawing, view),
  ]);
  if (shown !== state) return;

  const sizes = extents(drawing);
  showControls(shown, view);
  showRegions(shown, view, sizes, meanOf);
  if (subject === "voxel") showVoxelValues(voxelName(shown), view, values);
  else showRegionValues(view, values, sizes, active);
  byId("image-caption").textContent = imageCaption(shown, view);
  byId("plot-caption").textContent = plotCaption(shown, view);
  byId("empty").textContent = view.map.empty ?? "";
  const picture = imageFigure(shown, view, image, { width: byId("stage").clientWidth, height: byId("stage").clientHeight });
  const plot = plotFigure(shown, view, series, byId("spectrum").clientWidth);
  placePad(picture.frame, view.map, image, shown.z);
  await Promise.all([
    Plotly.react("image", picture.data, picture.layout, { staticPlot: true }),
    Plotly.react("spectrum", plot.data, plot.layout, PLOT_CONFIG),
  ]);
}

await recall();
listenToPlot(await Plotly.newPlot("spectrum", [], {}, PLOT_CONFIG));
listenToControls();
listenToPad();
listenToRegions();
listenToDownloads();
addEventListener("resize", () => update({}));
showWith(show);

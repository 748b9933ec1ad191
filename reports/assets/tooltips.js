// The page's one tooltip, which is a small table that wraps its text and stays inside the window.
// Most charts show the lines that Vega gives for the mark under the pointer. Line charts and the UMAP explorer show
// more: every curve's value at that layer, or every sentence at that spot. Sizes are in pixels.
const tooltip = document.getElementById("tooltip");
const MARGIN = 8; // From the window's edges, and around a panel of curves.
const POINTER_OFFSET = 14;
const MOUSE_REACH = 5; // A point this near to the pointer counts as under it.
const FINGER_REACH = 14;
const touchScreen = matchMedia("(pointer: coarse)");
const MAX_TOOLTIP_ROWS = 60;
const NO_CONTENT = { headings: [], rows: [] };

// Show rows of texts beside the pointer, or hide the tooltip if there are none.
function showTooltip(event, { headings, rows }) {
  tooltip.hidden = !rows.length;
  const { clientWidth, clientHeight } = document.documentElement;
  // A tooltip cannot be scrolled, so drop rows until it fits the window, and say how many are missing.
  for (let count = Math.min(rows.length, MAX_TOOLTIP_ROWS); count > 0; count--) {
    tooltip.replaceChildren(createTable(headings, rows.slice(0, count)));
    if (count < rows.length) tooltip.append(`and ${rows.length - count} more`);
    if (tooltip.offsetHeight <= clientHeight - 2 * MARGIN) break;
  }
  tooltip.style.left = `${placeBesidePointer(event.clientX, tooltip.offsetWidth, clientWidth)}px`;
  tooltip.style.top = `${placeBesidePointer(event.clientY, tooltip.offsetHeight, clientHeight)}px`;
}

// Return where the tooltip starts along one axis: after the pointer if it fits there, and otherwise before it.
function placeBesidePointer(pointer, tooltipSize, windowSize) {
  const lastStart = windowSize - MARGIN - tooltipSize;
  let start = pointer + POINTER_OFFSET;
  if (start > lastStart) start = pointer - POINTER_OFFSET - tooltipSize;
  return Math.max(MARGIN, Math.min(start, lastStart));
}

function hideTooltip() {
  tooltip.hidden = true;
}

// List the SVG elements that match a selector, each with the row of data that Vega drew it from.
function findMarks(container, selector) {
  return [...container.querySelectorAll(selector)].map((node) => ({ node, datum: node.__data__.datum }));
}

function centreOf(node) {
  const box = node.getBoundingClientRect();
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

function isPointerNear(event, node) {
  const box = node.getBoundingClientRect();
  const isBetween = (position, start, end) => position >= start - MARGIN && position <= end + MARGIN;
  return isBetween(event.clientX, box.left, box.right) && isBetween(event.clientY, box.top, box.bottom);
}

// Format a score with any interval, such as "81.2% [80.1, 82.3]".
function formatScore({ value, low, high, share }) {
  const format = (number) => (share ? (100 * number).toFixed(1) : number.toFixed(3));
  let text = format(value);
  if (share) text += "%";
  if (low != null) text += ` [${format(low)}, ${format(high)}]`;
  return text;
}

// List every line's value at the x that is nearest to the pointer, in the panel that the pointer is over.
// reports/charts/lines.py describes the data's fields. `csvHeadings.x` is set only if the x axis is not the layer.
function describeCurves(container, event, csvHeadings) {
  const pointGroups = [...container.querySelectorAll(".mark-symbol.role-mark")]; // One in each panel.
  const pointGroup = pointGroups.find((group) => isPointerNear(event, group.parentNode));
  const points = pointGroup ? findMarks(pointGroup, "path") : [];
  if (!points.length) return NO_CONTENT;

  const distance = (point) => Math.abs(centreOf(point.node).x - event.clientX);
  const nearest = points.reduce((best, point) => (distance(point) < distance(best) ? point : best)).datum;
  const curves = points.map((point) => point.datum).filter((datum) => datum.x === nearest.x);
  // The main metric's curves, which have bands, come first, and higher scores come before lower ones.
  curves.sort((one, other) => other.band - one.band || other.value - one.value);
  // A grey line is a level rule with no x, or else a curve with no points.
  const strokes = findMarks(pointGroup.parentNode, ":is(.mark-rule, .mark-line).role-mark > *");
  const strokeData = distinct(strokes.flatMap(({ node }) => node.__data__.mark.items.map((item) => item.datum)));
  const greyLines = strokeData.filter((datum) => datum.grey && (datum.x ?? nearest.x) === nearest.x);
  const lines = [...curves, ...greyLines];

  const hasSeveralMeasures = distinct(lines.map((datum) => datum.measure)).length > 1;
  const rows = lines.map((datum) => {
    const names = [datum.model];
    if (hasSeveralMeasures) names.push(datum.measure);
    if (csvHeadings.x && datum.layer != null) names.push(`layer ${datum.layer}`);
    return [joinNonEmpty(names), formatScore(datum)];
  });
  const position = joinNonEmpty([nearest.panel, `${csvHeadings.x ?? "Layer"} ${nearest.x}`]);
  return { headings: [position, hasSeveralMeasures ? "" : nearest.measure], rows };
}

function joinNonEmpty(texts) {
  return texts.filter(Boolean).join(", ");
}

// List the points under the pointer, the nearest first.
function findPointsUnderPointer(container, event) {
  const reach = touchScreen.matches ? FINGER_REACH : MOUSE_REACH;
  // A move has fractions of a pixel, and a click has none. Both must find the same point.
  const pointerX = Math.floor(event.clientX);
  const pointerY = Math.floor(event.clientY);
  const points = [];
  for (const point of findMarks(container, ".mark-symbol.role-mark > path")) {
    const { x, y } = centreOf(point.node);
    const distance = Math.hypot(x - pointerX, y - pointerY);
    if (distance <= reach) points.push({ ...point, distance });
  }
  return points.sort((one, other) => one.distance - other.distance);
}

// List all the sentences under the pointer, and not only the one whose point is drawn on top. A click takes the first.
function describeSentences(container, event) {
  const points = findPointsUnderPointer(container, event);
  return { headings: [], rows: points.map(({ datum }) => [datum.language, datum.text ?? datum.id]) };
}

// List the lines that Vega gives for the point or other mark under the pointer, without the blank ones.
function describeMark(container, event) {
  const [nearestPoint] = findPointsUnderPointer(container, event);
  const lines = (nearestPoint?.node ?? event.target).__data__?.tooltip ?? {};
  const rows = Object.entries(lines).map(([name, value]) => [name, String(value)]);
  return { headings: [], rows: rows.filter(([, text]) => !["", "null", "NaN"].includes(text)) };
}

// Give the chart in `container` its tooltips.
function setUpTooltips(container, csvHeadings, isExplorer) {
  let describe = describeMark;
  if (isExplorer) describe = describeSentences;
  else if (csvHeadings.measure) describe = describeCurves;
  container.onpointermove = (event) => showTooltip(event, describe(container, event, csvHeadings));
  container.onpointerleave = hideTooltip;
  // A finger cannot hover, so a tap shows the tooltip too. Its click comes after the finger has left.
  container.onclick = container.onpointermove;
}

addEventListener("scroll", hideTooltip);
addEventListener("pointerdown", hideTooltip); // So that a tap elsewhere puts it away.

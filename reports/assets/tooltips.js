// One tooltip for the page. It wraps its text, and stays inside the window.
const tooltip = document.getElementById("tooltip");
const MARGIN = 8;
const NEAR = 5; // Pixels within which UMAP's points count as one.

function showTooltip(event, header, rows) {
  tooltip.hidden = !rows.length;
  const { clientWidth, clientHeight } = document.documentElement;
  // A tooltip cannot scroll, so it says how many rows did not fit.
  for (let shown = Math.min(rows.length, 60); shown; shown--) {
    const rest = shown < rows.length ? [`and ${rows.length - shown} more`] : [];
    tooltip.replaceChildren(plainTable(header, rows.slice(0, shown)), ...rest);
    if (tooltip.offsetHeight <= clientHeight - 2 * MARGIN) break;
  }
  const place = (pointer, size, room) => {
    const beside = pointer + 14 + size <= room - MARGIN ? pointer + 14 : pointer - 14 - size;
    return `${Math.max(MARGIN, Math.min(beside, room - MARGIN - size))}px`;
  };
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, clientWidth);
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, clientHeight);
}

function hideTooltip() {
  tooltip.hidden = true;
}

// Vega leaves on each SVG element the item that it drew.
const drawnItems = (holder, selector) => [...holder.querySelectorAll(selector)].map((node) => [node, node.__data__.datum]);

function centre(node) {
  const box = node.getBoundingClientRect();
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

function scoreText({ value, low, high, share }) {
  const text = (number) => (share ? (100 * number).toFixed(1) : number.toFixed(3));
  return text(value) + (share ? "%" : "") + (low == null ? "" : ` [${text(low)}, ${text(high)}]`);
}

// Every curve's value at the layer nearest to the pointer, in the panel that it is over.
function curveValues(holder, event, headings) {
  const dots = [...holder.querySelectorAll(".mark-symbol.role-mark")].find((group) => {
    const box = group.parentNode.getBoundingClientRect();
    const inside = (at, from, to) => at >= from - MARGIN && at <= to + MARGIN;
    return inside(event.clientX, box.left, box.right) && inside(event.clientY, box.top, box.bottom);
  });
  const points = dots ? drawnItems(dots, "path") : [];
  if (!points.length) return [[], []];
  const distance = ([node]) => Math.abs(centre(node).x - event.clientX);
  const [, nearest] = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  const curves = points.map(([, datum]) => datum).filter(({ x }) => x === nearest.x);
  const levels = drawnItems(dots.parentNode, ".mark-rule.role-mark > line").map(([, datum]) => datum);
  const shown = [...curves.sort((one, other) => other.band - one.band || other.value - one.value), ...levels.filter(({ grey }) => grey)];
  const several = new Set(shown.map(({ measure }) => measure)).size > 1;
  const layer = (datum) => (headings.x && datum.layer != null ? `layer ${datum.layer}` : "");
  const name = (datum) => [datum.model, several && datum.measure, layer(datum)].filter(Boolean).join(", ");
  const where = [nearest.panel, `${headings.x ?? "Layer"} ${nearest.x}`].filter(Boolean).join(", ");
  return [[where, several ? "" : nearest.measure], shown.map((datum) => [name(datum), scoreText(datum)])];
}

// All the sentences under the pointer, and not only the one that is drawn on top.
function sentencesAt(holder, event) {
  const isNear = ({ x, y }) => Math.hypot(x - event.clientX, y - event.clientY) <= NEAR;
  const near = drawnItems(holder, ".mark-symbol.role-mark > path").filter(([node]) => isNear(centre(node)));
  return [[], near.map(([, { language, text, id }]) => [language, text ?? id])];
}

// Returns what Vega calls over a mark. Curves and UMAP say more than that one mark does.
function explainer(holder, headings, isExplorer) {
  const reader = isExplorer ? sentencesAt : headings.measure ? curveValues : null;
  holder.onpointerleave = hideTooltip;
  // A finger does not hover, so a tap counts too.
  holder.onpointermove = holder.onclick = reader && ((event) => showTooltip(event, ...reader(holder, event, headings)));
  return (_, event, __, value) => {
    if (reader) return;
    const rows = Object.entries(value ?? {}).filter(([, text]) => !["", "null", "NaN"].includes(String(text)));
    if (!event) return hideTooltip();
    showTooltip(event, [], rows.map((row) => row.map(String)));
  };
}

addEventListener("scroll", hideTooltip);

// A long table shows its first rows until the rest are asked for. Print has them all.
const FIRST_ROWS = 24;

function prepareTables(holder) {
  for (const table of holder.querySelectorAll("table")) {
    const [headings, rows] = [[...table.tHead.rows[0].cells], [...table.tBodies[0].rows]];
    // A phone shows each row of a wide table as a card, with a heading over each cell.
    for (const cell of rows.flatMap((row) => [...row.cells])) cell.dataset.heading = headings[cell.cellIndex].textContent;
    if (rows.length <= 1.5 * FIRST_ROWS) continue;
    rows.slice(FIRST_ROWS).forEach((row) => (row.hidden = true));
    const more = element("button", { className: "more" }, `Show all ${rows.length} rows`);
    more.onclick = () => {
      rows.forEach((row) => (row.hidden = false));
      more.remove();
    };
    table.after(more);
  }
}

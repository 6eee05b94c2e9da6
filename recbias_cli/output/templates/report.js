// A click on a heading sorts by that column; empty cells stay last.
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => {
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      if (a.dataset.value) return sign * (a.dataset.value - b.dataset.value);
      return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    };
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
  });
}

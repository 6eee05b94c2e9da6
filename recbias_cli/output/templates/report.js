// A click on a heading sorts by that column, and the search box keeps the rows that hold its words.
// Both reach the rows that a long table keeps as JSON, and that become elements only when they are shown.
for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const search = box.querySelector("[type=search]");
  const room = body.rows.length;
  let rows;

  const allRows = () => rows ??= [
    ...[...body.rows].map(element => ({ element, texts: [...element.cells].map(cell => cell.textContent) })),
    ...JSON.parse(box.querySelector("script")?.textContent ?? "[]").map(texts => ({ texts })),
  ];

  const elementOf = texts => {
    const element = document.createElement("tr");
    texts.forEach((textContent, at) => Object.assign(element.insertCell(), { textContent, className: headings[at].className }));
    return element;
  };

  const show = () => {
    const words = search?.value.trim().toLowerCase() ?? "";
    const holds = text => text.toLowerCase().includes(words);
    const isNamed = row => row.texts.some((text, at) => !headings[at].matches(".number") && text.toLowerCase() === words);
    let found = allRows();
    if (words) {
      found = found.filter(row => row.texts.some((text, at) => holds(text) && !headings[at].matches(".number")));
      found.sort((a, b) => isNamed(b) - isNamed(a));
    }
    body.replaceChildren(...found.slice(0, room).map(row => row.element ??= elementOf(row.texts)));
    box.querySelector("[role=status]").textContent = `${body.rows.length} of ${rows.length} rows.`;
  };

  search?.addEventListener("input", show);
  headings.forEach((heading, at) => heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = heading.matches(".number")
      ? (a, b) => parseFloat(a) - parseFloat(b)
      : new Intl.Collator(undefined, { numeric: true }).compare;
    // Empty cells stay last.
    allRows().sort(({ texts: a }, { texts: b }) => a[at] && b[at] ? sign * compare(a[at], b[at]) : !a[at] - !b[at]);
    show();
  }));
}

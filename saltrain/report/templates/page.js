"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const names = new Intl.Collator("en", { numeric: true });

for (const heading of all("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const before = heading.getAttribute("aria-sort");
    const order = before ? (before === "ascending" ? "descending" : "ascending") : heading.dataset.first;
    const sign = order === "ascending" ? 1 : -1;
    all("th", table).forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    const rows = [...table.tBodies[0].rows].sort((...pair) => {
      const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
      if (!heading.classList.contains("number")) return sign * names.compare(a.textContent, b.textContent);
      // Missing values stay at the bottom either way.
      if (!a.dataset.key || !b.dataset.key) return !a.dataset.key - !b.dataset.key;
      return sign * (a.dataset.key - b.dataset.key);
    });
    table.tBodies[0].append(...rows);
  });
}

for (const group of all(".options")) {
  const buttons = all("button", group);
  const choose = (chosen) =>
    all(".option", group.parentElement).forEach((option, position) => {
      option.hidden = position !== chosen;
      buttons[position].setAttribute("aria-pressed", position === chosen);
    });
  buttons.forEach((button, position) => button.addEventListener("click", () => choose(position)));
  group.hidden = false;
  choose(0);
}

// A faded edge shows that there is more to the right.
for (const box of all(".scroll")) {
  const mark = () => box.classList.toggle("more", box.scrollLeft + box.clientWidth < box.scrollWidth - 2);
  box.addEventListener("scroll", mark);
  new ResizeObserver(mark).observe(box);
}

// The page reads well without this. It adds the search, and unfolds what a cell of the grid leads to.
const form = document.querySelector("form");
const input = form.querySelector("input");
const parts = [...document.querySelectorAll("details")];
let openBeforeSearch = null;

function matches(wanted) {
  const found = [];
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node = texts.nextNode(); node; node = texts.nextNode()) {
    const text = node.data.toLowerCase();
    for (let start = text.indexOf(wanted); start >= 0; start = text.indexOf(wanted, start + wanted.length)) {
      const end = start + wanted.length;
      found.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: end }));
    }
  }
  return found;
}

function search() {
  const wanted = input.value.trim().toLowerCase();
  const has = (element) => wanted !== "" && element.textContent.toLowerCase().includes(wanted);
  openBeforeSearch ??= new Set(parts.filter((part) => part.open));
  for (const element of document.querySelectorAll("details, dt")) {
    element.classList.toggle("match", has(element));
  }
  for (const part of parts) {
    part.open = wanted === "" ? openBeforeSearch.has(part) : has(part);
  }
  const found = wanted === "" ? [] : matches(wanted);
  window.CSS.highlights?.set("match", new Highlight(...found.slice(0, 5000)));
  form.querySelector("output").value = wanted === "" ? "" : `${found.length} found`;
  if (wanted === "") openBeforeSearch = null;
}

form.hidden = false;
input.addEventListener("input", search);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  document.querySelector(".match > summary")?.focus();
});
document.querySelector(".grid")?.addEventListener("click", (event) => {
  const part = event.target.hash && document.querySelector(event.target.hash);
  if (part) part.open = true;
});

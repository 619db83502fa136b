// The page reads well without this. It adds the search, and unfolds what a cell of the grid leads to.
const form = document.querySelector("form");
const input = form.querySelector("input");
const parts = [...document.querySelectorAll("details")];
let openBeforeSearch = null;

function search() {
  const wanted = input.value.trim().toLowerCase();
  const has = (element) => wanted !== "" && element.textContent.toLowerCase().includes(wanted);
  openBeforeSearch ??= new Set(parts.filter((part) => part.open));
  for (const element of document.querySelectorAll("details, dt, dd")) {
    element.classList.toggle("match", has(element));
  }
  for (const part of parts) {
    part.open = wanted === "" ? openBeforeSearch.has(part) : has(part);
  }
  const found = parts.filter(has).length;
  form.querySelector("output").value = wanted === "" ? "" : `in ${found} of ${parts.length} folded parts`;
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

// People type names without their accents, and macOS stores an accent apart from its letter.
const plain = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const form = document.forms[0];
const eyes = [...document.querySelectorAll(".eye")];
const names = eyes.map((eye) =>
  [...eye.querySelectorAll("bdi")].map((name) => plain(name.textContent)).join("\n"));

function filter() {
  const words = plain(form.words.value.trim());
  eyes.forEach((eye, index) => {
    eye.hidden = !(eye.classList.contains(form.kind.value) && names[index].includes(words));
  });
  document.getElementById("nothing").hidden = eyes.some((eye) => !eye.hidden);
  document.body.classList.toggle("bare", !form.marks.checked);
}

function enlarge(event) {
  if (event.type === "click" || event.key === "Enter") {
    event.target.closest(".stack")?.parentElement.classList.toggle("large");
  }
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.unfolded.addEventListener("change", () => eyes.forEach((eye) => (eye.open = form.unfolded.checked)));
document.addEventListener("click", enlarge);
document.addEventListener("keydown", enlarge);
// After a reload, the browser restores the form.
window.addEventListener("pageshow", filter);

// Gradio runs this with `element`, `props` and `upload` in scope.
const say = (text) => (element.querySelector(".drop small").textContent = text);
let latest = 0;

function share(photo) {
  for (const button of element.querySelectorAll("[data-example]")) {
    button.setAttribute("aria-pressed", button.dataset.example === photo);
  }
  // The count lets a photo be chosen again, after its upload has expired or the queue was full.
  window.camoPhoto = { photo, choice: latest };
  window.dispatchEvent(new Event("camo-photo"));
}

async function send(file) {
  if (!file) return;
  const turn = ++latest;
  if (file.size > props.max_megabytes * 2 ** 20) {
    return say(`${file.name} is over the limit of ${props.max_megabytes} MB. Save it smaller.`);
  }
  say(`Uploading ${file.name}…`);
  const sent = await upload(file).catch(() => null);
  // A slow upload must not replace a photo that was chosen after it.
  if (turn !== latest) return;
  say(sent ? file.name : `${file.name} could not be uploaded. Try again.`);
  if (sent) share(sent.path);
}

element.addEventListener("change", ({ target }) => {
  send(target.files?.[0]);
  target.value = "";
});
element.addEventListener("dragover", (event) => event.preventDefault());
element.addEventListener("drop", (event) => {
  event.preventDefault();
  send(event.dataTransfer.files[0]);
});
document.addEventListener("paste", (event) => {
  // Cells copied from a spreadsheet come with a picture of themselves.
  if (!event.target.closest?.("textarea, input:not([type=file])")) send(event.clipboardData.files[0]);
});
element.addEventListener("click", ({ target }) => {
  const example = target.closest("[data-example]");
  if (!example) return;
  latest++;
  say("or drop or paste one");
  share(example.dataset.example);
});

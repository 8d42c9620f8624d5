// Gradio runs this with `element`, `props` and `watch` in scope. Setting props.value fires the change event.
const setClicks = (clicks) => (props.value = { ...props.value, clicks });

// A tab out of sight asks for nothing until it is opened.
function follow() {
  if (element.offsetWidth && window.camoPhoto && window.camoPhoto.choice !== props.value.choice) {
    props.value = { ...window.camoPhoto, clicks: [] };
  }
}
window.addEventListener("camo-photo", follow);
new ResizeObserver(follow).observe(element);
// Gradio puts the first value back when the server opens a tab for the first time.
watch("value", follow);

function mark(event, onObject) {
  const ring = document.createElement("span");
  ring.className = `camo-ring ${onObject ? "add" : "remove"}`;
  Object.assign(ring.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
  ring.addEventListener("animationend", () => ring.remove());
  element.append(ring);
}

element.addEventListener("click", (event) => {
  const { mode, keep, photo } = event.target.dataset;
  const clicks = props.value.clicks.map((click) => [...click]);
  if (mode) props.mode = mode;
  if (keep) setClicks(clicks.slice(0, Number(keep)));
  // The last photo's picture stays up until the new one's answer comes, and takes no clicks.
  if (!photo || photo !== props.value.photo || clicks.length >= props.most_clicks) return;
  const box = event.target.getBoundingClientRect();
  const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  if (x < 0 || x >= 1 || y < 0 || y >= 1) return;
  const onObject = (props.mode === "add") !== event.shiftKey;
  mark(event, onObject);
  setClicks([...clicks, [x, y, onObject]]);
});

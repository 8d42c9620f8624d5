// Gradio runs this with `element` and `props` in scope. Setting props.value fires the change event.
element.addEventListener("input", ({ target }) => {
  const sizes = [...props.value.sizes];
  props.value = { sizes, chosen: sizes[target.valueAsNumber] };
});

// The view lives in the address: which sections are open, what each menu shows, and where the reader is.
const address = {
  choices: new URLSearchParams(location.hash.slice(1)),

  read() {
    this.choices = new URLSearchParams(location.hash.slice(1));
  },

  keep(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.choices.delete(name);
      else this.choices.set(name, value);
    }
    // A notebook's frame has no address of its own to change.
    if (location.protocol !== "about:") history.replaceState(null, "", `#${this.choices}`);
  },
};

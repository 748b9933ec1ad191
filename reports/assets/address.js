// The reader's choices are kept in the page's URL after the "#", so that a link or a reload shows the same view.
// They are `open` (the unfolded sections), `width`, `FIGURE.MENU` for each menu, and the place on the page: `at` is the
// id of a section or a figure, and `past` is the fraction of its height that has been scrolled out of view.
const address = {
  choices: new URLSearchParams(location.hash.slice(1)),

  // Read the choices again, after the URL has changed.
  read() {
    this.choices = new URLSearchParams(location.hash.slice(1));
  },

  // Set some choices, and write them all to the URL. A value of null removes its choice.
  update(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.choices.delete(name);
      else this.choices.set(name, value);
    }
    // Inside a notebook, the page is a frame with no URL of its own to change.
    if (location.protocol !== "about:") history.replaceState(null, "", `#${this.choices}`);
  },
};

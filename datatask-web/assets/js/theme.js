// A classic script, so that a chosen theme is in place before the first paint.
try {
  const theme = localStorage.getItem("datatask-theme");
  if (theme) document.documentElement.dataset.theme = theme;
} catch {
  // Storage is turned off; the system's theme applies.
}

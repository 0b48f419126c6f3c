"""The window of `gcnsynth gui`: a page in the browser that draws a `Desk`."""

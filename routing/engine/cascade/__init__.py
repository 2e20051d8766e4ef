"""Looking at a reply before it is delivered, and replacing it where that pays."""

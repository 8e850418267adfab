"""What recorded runs mean, as typed values. The terminal, JSON and the web pages only render them."""

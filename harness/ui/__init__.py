"""The local web viewer: pages rendered on the server, with a little script on top."""

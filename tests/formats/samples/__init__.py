"""One exchange, written by hand in each format from its API reference.

REQUEST has a system prompt, a tool, a server tool, an image, and a call with its result. WHOLE and STREAM are one
reply: thinking, a web search, a text that cites it, and two calls. It took 100 new input tokens, 20 cached ones and
30 of output, 7 of them for thinking.
"""

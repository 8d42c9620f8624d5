"""The page. The browser keeps a visitor's photo, clicks and settings; the server keeps only bounded caches."""

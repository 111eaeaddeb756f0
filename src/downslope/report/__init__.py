"""A run as one HTML file that works offline.

Python works out every number of every frame, as a `Scene`; the page's script only picks a frame and draws it.
The modules here know only `descent`. `model` adds the pictures that need a model, and `lesson` the lesson.
"""

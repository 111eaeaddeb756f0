"""A run as one HTML file that works offline.

Python works out every number of every frame, as a `charts.scene.Scene`, and the page's script only picks a
frame and draws it. Start at `runs`. It takes a `Trajectory` from the run, draws the `landscape` around it,
adds the `narration` and the other `contents`, and fills a `page`. All of these know only `descent`. `model`
adds the pictures that need a model and its rows, `curve` those of a fitted curve, and `lesson` is the lesson.
"""

"""A module for each format of event. To add one, write it here and add its name in config/sources.py.

Its `read(event, source)` yields what the event announces. It raises OtherFormat for a message of another format, and
NotALanding or Malformed for the whole message. For one part it yields those, so that the other parts still land.
"""

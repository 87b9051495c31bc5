"""Placement."""

from placement.wsgi.api import application

from . import serving

serving.with_threads("placement", application)

"""Glance."""

from glance.wsgi.api import application

from . import serving

serving.with_threads("image", serving.paged(application, "api_limit_max", None))

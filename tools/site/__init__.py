"""The Sphinx extensions that build the site and the PDF. ``_config.yml`` lists them."""

---
argument_specs:
  main:
    short_description: Install distribution packages
    description: The other roles of the collection include this one. It calls yum where there is no dnf.
    options:
      packages_wanted:
        description: The packages' names.
        type: list
        elements: str
        required: true

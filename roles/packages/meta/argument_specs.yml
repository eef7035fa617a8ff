---
argument_specs:
  main:
    short_description: Install distribution packages
    description: The other roles of the collection include this one. It works on EL7 too, which has no dnf.
    options:
      packages_wanted:
        description: The packages' names.
        type: list
        elements: str
        required: true

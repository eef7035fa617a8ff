---
argument_specs:
  main:
    short_description: Set up the nodemend command
    description:
      - On a host in group nodemend_login, whoever is logged in is signed in. Elsewhere the command needs a token.
    options:
      nodemend_client_settings:
        description: Other keys of the command's config, such as token_file. They are merged in last.
        type: dict
        default: {}

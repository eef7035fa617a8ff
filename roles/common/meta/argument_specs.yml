---
argument_specs:
  main:
    short_description: Check a host and install Nodemend's code on it
    description:
      - Roles server, agent and client depend on this one and share its variables.
      - Give the server's address and port, the authority and the paths for all hosts alike.
    options:
      nodemend_server_address:
        description: >-
          The name or address at which hosts reach the server. By default its ansible_host or inventory name.
          With several servers, each has its own.
        type: str
      nodemend_server_names:
        description: More names and addresses for the server's certificate, such as the one that browsers use.
        type: list
        elements: str
        default: []
      nodemend_database:
        description: A PostgreSQL URL with no password, in place of SQLite. With it, nodemend_server may hold several hosts.
        type: str
        default: ""
      nodemend_database_password:
        description: PostgreSQL's password. It goes into a file that only the server reads.
        type: str
        default: ""
      nodemend_database_ca:
        description: A file on the controller with the authority of PostgreSQL's certificate. By default the system's are trusted.
        type: path
        default: ""
      nodemend_shared_dir:
        description: A directory that all servers have in common. Remote nodes' files go into nodemend-server there.
        type: path
        default: ""
      nodemend_listen:
        description: The address that the server listens on.
        type: str
        default: 0.0.0.0
      nodemend_port:
        description: The server's TCP port.
        type: int
        default: 7411
      nodemend_proxy:
        description: The URL of an HTTP proxy through which this host reaches the server.
        type: str
        default: ""
      nodemend_job_ports:
        description: The TCP ports on which the launcher and MPI listen in a job on several nodes. Give all nodes the same.
        type: str
        default: 61000-64999
      nodemend_open_ports:
        description: More ports to open where ufw or firewalld is on, such as 9100/tcp or 60001-63000/tcp.
        type: list
        elements: str
        default: []
      nodemend_authority_dir:
        description: Where the controller keeps the certificate authority. By default ~/.local/share/nodemend/SERVER.
        type: path
      nodemend_new_authority:
        description: Replace the certificate authority. Give it with -e, for one run of nodemend.hpc.rotate.
        type: bool
        default: false
      nodemend_cache_dir:
        description: Where the controller keeps the libraries that it has bundled for hosts.
        type: path
        default: ~/.cache/nodemend
      nodemend_wheelhouse:
        description: A directory of wheels on the controller, used in place of a package index.
        type: path
        default: ""
      nodemend_install_dir:
        description: Where releases are unpacked.
        type: path
        default: /opt/nodemend
      nodemend_bin_dir:
        description: Where the link to the nodemend command goes.
        type: path
        default: /usr/local/bin
      nodemend_config_dir:
        description: Where configs, credentials and checks.d are.
        type: path
        default: /etc/nodemend
      nodemend_client_config:
        description: The command's config. By default client.yml in nodemend_config_dir.
        type: path
      nodemend_state_dir:
        description: Where the daemons keep their state. It must be on a local disk.
        type: path
        default: /var/lib/nodemend
      nodemend_scratch_dir:
        description: >-
          Where each job gets a scratch directory. Only root may be able to write it, so name a directory inside
          a shared /scratch. By default scratch in nodemend_state_dir.
        type: path
      nodemend_socket:
        description: The agent's local socket.
        type: path
        default: /run/nodemend/agent.sock
      nodemend_single_user:
        description: Run the daemons and all jobs as the calling user, without root or systemd, as the local cluster does.
        type: bool
        default: false

---
nodemend_client_settings: {}

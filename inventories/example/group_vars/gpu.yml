---
nodemend_gpus: 4
nodemend_labels: [gpu]

#include <linux/module.h>

int blcr_imports_loaded = 1;
EXPORT_SYMBOL_GPL(blcr_imports_loaded);

MODULE_DESCRIPTION("A double of BLCR's first module");
MODULE_LICENSE("GPL");

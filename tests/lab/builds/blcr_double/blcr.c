#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#define GREETING "unpatched"

extern int blcr_imports_loaded;

static int show(struct seq_file *file, void *unused)
{
	seq_puts(file, GREETING "\n");
	return 0;
}

static int __init start(void)
{
	/* Looked up by name, so that modprobe knows of no dependency and the order is the role's doing. */
	if (!symbol_get(blcr_imports_loaded))
		return -ENOENT;
	proc_create_single("ctrl", 0444, proc_mkdir("checkpoint", NULL), show);
	return 0;
}

static void __exit stop(void)
{
	remove_proc_subtree("checkpoint", NULL);
	symbol_put(blcr_imports_loaded);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("A double of BLCR's second module");
MODULE_LICENSE("GPL");

/*
 * Puts the shim under the provider, by rewriting the provider's import table as it loads.
 *
 * Plain symbol interposition would also catch the calls of librdmacm, MPI and the test itself,
 * and would lose malloc to a sanitizer's runtime.
 */
#include "internal.h"

#include <dlfcn.h>
#include <link.h>
#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void redirect(const struct link_map *object, const char *name, void **slot,
		     const struct shim_hook *hooks)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	for (; hooks->name; hooks++) {
		if (strcmp(hooks->name, name) != 0)
			continue;
		if (mprotect((char *)slot - (uintptr_t)slot % page, page, PROT_READ | PROT_WRITE))
			shim_violation("cannot rewrite %s in %s", name, object->l_name);
		*slot = hooks->function;
	}
}

static ElfW(Xword) dynamic_value(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

static void redirect_table(const struct link_map *object, int table_tag, int size_tag,
			   const struct shim_hook *hooks)
{
	const ElfW(Rela) *table = (const void *)dynamic_value(object, table_tag);
	const ElfW(Sym) *symbols = (const void *)dynamic_value(object, DT_SYMTAB);
	const char *names = (const char *)dynamic_value(object, DT_STRTAB);

	if (!table || !symbols || !names)
		return;
	for (size_t i = 0; i < dynamic_value(object, size_tag) / sizeof(*table); i++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];

		if (symbol->st_name && symbol->st_shndx == SHN_UNDEF)
			redirect(object, names + symbol->st_name,
				 (void **)(object->l_addr + table[i].r_offset), hooks);
	}
}

/* Redirect the imports of the shared object that holds `address`. */
static void redirect_imports(const void *address, const struct shim_hook *hooks)
{
	struct link_map *object;
	Dl_info info;

	if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP))
		shim_violation("no shared object holds %p", address);
	redirect_table(object, DT_JMPREL, DT_PLTRELSZ, hooks);
	redirect_table(object, DT_RELA, DT_RELASZ, hooks);
}

static void install(const struct fi_provider *provider, const void *libfabric)
{
	const char *quirks = getenv("WEFT_SHIM");

	shim_imitate(quirks ? quirks : "");
	redirect_imports(provider, shim_libc_hooks);
	redirect_imports(provider, shim_device_hooks);
	redirect_imports(provider, shim_queue_hooks);
	redirect_imports(provider, shim_cm_hooks);
	redirect_imports(libfabric, shim_libfabric_hooks);
}

/* The only symbol interposed: declaring its settings is the first thing the provider does. */
__attribute__((visibility("default"))) int fi_param_define(const struct fi_provider *provider,
							   const char *name,
							   enum fi_param_type type,
							   const char *format, ...)
{
	__typeof__(fi_param_define) *next = dlsym(RTLD_NEXT, "fi_param_define");
	static bool installed;
	char help[2048];
	va_list arguments;
	int ret;

	if (!next)
		shim_violation("libfabric is not loaded");
	va_start(arguments, format);
	vsnprintf(help, sizeof(help), format, arguments);
	va_end(arguments);
	ret = next(provider, name, type, "%s", help);
	if (!installed && provider && !strcmp(provider->name, "weft")) {
		installed = true;
		install(provider, dlsym(RTLD_NEXT, "fi_freeinfo"));
	}
	return ret;
}

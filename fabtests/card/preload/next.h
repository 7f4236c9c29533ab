/* Replacing a function of the C library. */
#ifndef CARD_NEXT_H
#define CARD_NEXT_H

#include <dlfcn.h>

/* Exports `function` under a name that the library's headers declare in their own way. */
#define REPLACE(name, function) \
	extern typeof(function) replaced_##name __asm__(#name) \
		__attribute__((alias(#function), visibility("default")))

/* The library's own function. */
#define NEXT(name) \
	({ \
		static void *_Atomic next; \
		if (!next) \
			next = dlsym(RTLD_NEXT, #name); \
		(typeof(name) *)next; \
	})

#endif

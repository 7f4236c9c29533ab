/* Sends the calls that name GPU memory to the general path, and the rest on to their fast paths. */
#include "api/ep/calls.h"
#include "api/ep/gpu.h"
#include "wire/keys.h"

#define UNWRAP(...) __VA_ARGS__

/*
 * Defines TABLE_CALL. `names` lists the parameters that follow the handle, in brackets. With a
 * branch in place of the index, GCC would load and store each argument that is on the stack.
 */
#define GUARD(table, call, names_gpu, names, ...) \
	static ssize_t table##_##call(struct fid_ep *fid, __VA_ARGS__) \
	{ \
		return weft_handle_of(fid)->guarded.table##_##call[names_gpu](fid, UNWRAP names); \
	}

#define GPU(desc) weft_desc_is_gpu((const void *)(desc))
#define BITS(desc) ((uintptr_t)(desc))

GUARD(msg, recv, GPU(desc), (buf, len, desc, addr, context), void *buf, size_t len, void *desc,
      fi_addr_t addr, void *context)
GUARD(msg, send, GPU(desc), (buf, len, desc, addr, context), const void *buf, size_t len,
      void *desc, fi_addr_t addr, void *context)

GUARD(tagged, recv, GPU(desc), (buf, len, desc, addr, tag, ignore, context), void *buf, size_t len,
      void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
GUARD(tagged, send, GPU(desc), (buf, len, desc, addr, tag, context), const void *buf, size_t len,
      void *desc, fi_addr_t addr, uint64_t tag, void *context)
GUARD(tagged, senddata, GPU(desc), (buf, len, desc, data, addr, tag, context), const void *buf,
      size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t tag, void *context)

GUARD(rma, read, GPU(BITS(desc) | weft_key_is_gpus(key)),
      (buf, len, desc, addr, remote, key, context), void *buf, size_t len, void *desc,
      fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
GUARD(rma, write, GPU(BITS(desc) | weft_key_is_gpus(key)),
      (buf, len, desc, addr, remote, key, context), const void *buf, size_t len, void *desc,
      fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
GUARD(rma, inject, weft_key_is_gpus(key), (buf, len, addr, remote, key), const void *buf,
      size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)

GUARD(atomic, write, GPU(desc), (buf, count, desc, addr, remote, key, datatype, op, context),
      const void *buf, size_t count, void *desc, fi_addr_t addr, uint64_t remote, uint64_t key,
      enum fi_datatype datatype, enum fi_op op, void *context)
GUARD(atomic, readwrite, GPU(BITS(desc) | BITS(old_desc)),
      (buf, count, desc, old, old_desc, addr, remote, key, datatype, op, context), const void *buf,
      size_t count, void *desc, void *old, void *old_desc, fi_addr_t addr, uint64_t remote,
      uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
GUARD(atomic, compwrite, GPU(BITS(desc) | BITS(compare_desc) | BITS(old_desc)),
      (buf, count, desc, compare, compare_desc, old, old_desc, addr, remote, key, datatype, op,
       context),
      const void *buf, size_t count, void *desc, const void *compare, void *compare_desc, void *old,
      void *old_desc, fi_addr_t addr, uint64_t remote, uint64_t key, enum fi_datatype datatype,
      enum fi_op op, void *context)

#define PUT(table, call) \
	handle->guarded.table##_##call[false] = handle->table.call; \
	handle->guarded.table##_##call[true] = weft_calls_##table.call; \
	handle->table.call = handle->table.call == weft_calls_##table.call ? handle->table.call : \
									     table##_##call

/*
 * Every fast path that takes a descriptor or an RMA key is listed here, or has a
 * WEFT_GUARDED_PATH.
 */
void weft_gpu_guard(struct weft_handle *handle)
{
	PUT(msg, recv);
	PUT(msg, send);
	PUT(tagged, recv);
	PUT(tagged, send);
	PUT(tagged, senddata);
	PUT(rma, read);
	PUT(rma, write);
	PUT(rma, inject);
	PUT(atomic, write);
	PUT(atomic, readwrite);
	PUT(atomic, compwrite);
}

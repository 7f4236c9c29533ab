/* Sends the calls that name GPU memory to the general path, and the rest on to their fast paths. */
#include "api/ep/calls.h"
#include "api/ep/gpu.h"
#include "wire/keys.h"

#define UNWRAP(...) __VA_ARGS__

/* Defines TABLE_CALL. `names` lists the parameters that follow the handle, in brackets. */
#define GUARD(table, call, names_gpu, names, ...) \
	static ssize_t table##_##call(struct fid_ep *fid, __VA_ARGS__) \
	{ \
		if (unlikely(names_gpu)) \
			return weft_calls_##table.call(fid, UNWRAP names); \
		return weft_handle_of(fid)->host.table.call(fid, UNWRAP names); \
	}

WEFT_INLINE bool either_is_gpu(const void *a, const void *b)
{
	return weft_desc_is_gpu((const void *)((uintptr_t)a | (uintptr_t)b));
}

/* A fast path takes only lists of one, so any other may count as a GPU's. */
WEFT_INLINE bool list_is_gpus(void *const *desc, size_t count)
{
	return desc && (count != 1 || weft_desc_is_gpu(*desc));
}

#define MSG_IS_GPUS(msg) (!(msg) || list_is_gpus((msg)->desc, (msg)->iov_count))

WEFT_INLINE bool rma_is_gpus(const struct fi_msg_rma *msg)
{
	return MSG_IS_GPUS(msg) || msg->rma_iov_count != 1 || !msg->rma_iov ||
	       weft_key_is_gpus(msg->rma_iov->key);
}

GUARD(msg, recv, weft_desc_is_gpu(desc), (buf, len, desc, addr, context), void *buf, size_t len,
      void *desc, fi_addr_t addr, void *context)
GUARD(msg, send, weft_desc_is_gpu(desc), (buf, len, desc, addr, context), const void *buf,
      size_t len, void *desc, fi_addr_t addr, void *context)
GUARD(msg, sendmsg, MSG_IS_GPUS(msg), (msg, flags), const struct fi_msg *msg, uint64_t flags)

GUARD(tagged, recv, weft_desc_is_gpu(desc), (buf, len, desc, addr, tag, ignore, context), void *buf,
      size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
GUARD(tagged, send, weft_desc_is_gpu(desc), (buf, len, desc, addr, tag, context), const void *buf,
      size_t len, void *desc, fi_addr_t addr, uint64_t tag, void *context)
GUARD(tagged, senddata, weft_desc_is_gpu(desc), (buf, len, desc, data, addr, tag, context),
      const void *buf, size_t len, void *desc, uint64_t data, fi_addr_t addr, uint64_t tag,
      void *context)
GUARD(tagged, sendmsg, MSG_IS_GPUS(msg), (msg, flags), const struct fi_msg_tagged *msg,
      uint64_t flags)

GUARD(rma, read, weft_desc_is_gpu(desc) || weft_key_is_gpus(key),
      (buf, len, desc, addr, remote, key, context), void *buf, size_t len, void *desc,
      fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
GUARD(rma, write, weft_desc_is_gpu(desc) || weft_key_is_gpus(key),
      (buf, len, desc, addr, remote, key, context), const void *buf, size_t len, void *desc,
      fi_addr_t addr, uint64_t remote, uint64_t key, void *context)
GUARD(rma, inject, weft_key_is_gpus(key), (buf, len, addr, remote, key), const void *buf,
      size_t len, fi_addr_t addr, uint64_t remote, uint64_t key)
GUARD(rma, readmsg, rma_is_gpus(msg), (msg, flags), const struct fi_msg_rma *msg, uint64_t flags)
GUARD(rma, writemsg, rma_is_gpus(msg), (msg, flags), const struct fi_msg_rma *msg, uint64_t flags)

GUARD(atomic, write, weft_desc_is_gpu(desc),
      (buf, count, desc, addr, remote, key, datatype, op, context), const void *buf, size_t count,
      void *desc, fi_addr_t addr, uint64_t remote, uint64_t key, enum fi_datatype datatype,
      enum fi_op op, void *context)
GUARD(atomic, readwrite, either_is_gpu(desc, old_desc),
      (buf, count, desc, old, old_desc, addr, remote, key, datatype, op, context), const void *buf,
      size_t count, void *desc, void *old, void *old_desc, fi_addr_t addr, uint64_t remote,
      uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
GUARD(atomic, compwrite, either_is_gpu(desc, compare_desc) || weft_desc_is_gpu(old_desc),
      (buf, count, desc, compare, compare_desc, old, old_desc, addr, remote, key, datatype, op,
       context),
      const void *buf, size_t count, void *desc, const void *compare, void *compare_desc, void *old,
      void *old_desc, fi_addr_t addr, uint64_t remote, uint64_t key, enum fi_datatype datatype,
      enum fi_op op, void *context)
GUARD(atomic, writemsg, MSG_IS_GPUS(msg), (msg, flags), const struct fi_msg_atomic *msg,
      uint64_t flags)
GUARD(atomic, readwritemsg, MSG_IS_GPUS(msg) || list_is_gpus(old_desc, old_count),
      (msg, old, old_desc, old_count, flags), const struct fi_msg_atomic *msg, struct fi_ioc *old,
      void **old_desc, size_t old_count, uint64_t flags)
GUARD(atomic, compwritemsg,
      MSG_IS_GPUS(msg) || list_is_gpus(compare_desc, compare_count) ||
	      list_is_gpus(old_desc, old_count),
      (msg, compare, compare_desc, compare_count, old, old_desc, old_count, flags),
      const struct fi_msg_atomic *msg, const struct fi_ioc *compare, void **compare_desc,
      size_t compare_count, struct fi_ioc *old, void **old_desc, size_t old_count, uint64_t flags)

#define PUT(table, call) \
	handle->table.call = handle->table.call == weft_calls_##table.call ? handle->table.call : \
									     table##_##call

/* Every fast path that takes a descriptor or an RMA key must be listed here. */
void weft_gpu_guard(struct weft_handle *handle)
{
	handle->host =
		(struct weft_tables){ handle->msg, handle->tagged, handle->rma, handle->atomic };
	PUT(msg, recv);
	PUT(msg, send);
	PUT(msg, sendmsg);
	PUT(tagged, recv);
	PUT(tagged, send);
	PUT(tagged, senddata);
	PUT(tagged, sendmsg);
	PUT(rma, read);
	PUT(rma, write);
	PUT(rma, inject);
	PUT(rma, readmsg);
	PUT(rma, writemsg);
	PUT(atomic, write);
	PUT(atomic, readwrite);
	PUT(atomic, compwrite);
	PUT(atomic, writemsg);
	PUT(atomic, readwritemsg);
	PUT(atomic, compwritemsg);
}

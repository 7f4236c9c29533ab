/*
 * What differs between libfabric 1.17 and 2.x. One binary serves them all, so newer values are
 * spelled out here, and what an application may be given goes by the API version that it asked for.
 */
#ifndef WEFT_BASE_COMPAT_H
#define WEFT_BASE_COMPAT_H

#include "base/util.h"
#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

#define WEFT_API_ERR_DATA_SIZE FI_VERSION(1, 5) /* error entries have err_data_size */
#define WEFT_API_MR_MODE_BITS FI_VERSION(1, 5)
#define WEFT_API_ERR_SOURCE FI_VERSION(1, 20) /* fi_cq_err_entry has src_addr */
#define WEFT_API_AUTH_KEYS FI_VERSION(1, 20) /* fi_domain_attr has max_ep_auth_key */
#define WEFT_API_TRUE_DESC FI_VERSION(1, 22) /* a desc is NULL or valid */
#define WEFT_API_PEER_GROUPS FI_VERSION(2, 0) /* fi_domain_attr has max_group_id */
/* libfabric skips a provider that is older than the application, and 2.x only ever adds. */
#define WEFT_API_NEWEST FI_VERSION(2, 0xffff)

#define WEFT_LAYER_QUERY (1ULL << 59) /* in the flags of a layer's own fi_getinfo */

enum {
	WEFT_SOCKADDR_IP = 17,
	WEFT_PROGRESS_CONTROL_UNIFIED = 3,
	WEFT_INT128 = 14,
	WEFT_UINT128 = 15,
	WEFT_DIFF = 19,
	/* Values of mr_mode from before it was a set of bits, deprecated in 2.0. */
	WEFT_MR_BASIC = 1,
	WEFT_MR_SCALABLE = 2,
};

#define WEFT_MR_DMABUF (1ULL << 40) /* a flag of fi_mr_regattr, from 1.20 on */

/* What mr_iov then points to: struct fi_mr_dmabuf. */
struct weft_mr_dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

#define WEFT_LOCAL_MR (1ULL << 55) /* the mode bit that FI_MR_LOCAL replaced */

enum {
	WEFT_OPT_CUDA_API_PERMITTED = 10,
	WEFT_OPT_SHARED_MEMORY_PERMITTED,
	WEFT_OPT_MAX_MSG_SIZE,
	WEFT_OPT_MAX_TAGGED_SIZE,
	WEFT_OPT_MAX_RMA_SIZE,
	WEFT_OPT_MAX_ATOMIC_SIZE,
	WEFT_OPT_INJECT_MSG_SIZE,
	WEFT_OPT_INJECT_TAGGED_SIZE,
	WEFT_OPT_INJECT_RMA_SIZE,
	WEFT_OPT_INJECT_ATOMIC_SIZE,
};

/* The end of struct fi_domain_attr. The library's version says how much of it there is. */
struct weft_domain_attr_end {
	size_t mr_cnt;
	uint32_t tclass;
	size_t max_ep_auth_key;
	uint32_t max_group_id;
};

/* struct fi_cq_err_entry as it is from WEFT_API_ERR_SOURCE on. */
struct weft_cq_err_entry {
	void *op_context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	size_t olen;
	int err;
	int prov_errno;
	void *err_data;
	size_t err_data_size;
	fi_addr_t src_addr;
};

#define WEFT_AV_OP(name) __typeof__(((struct fi_ops_av *)NULL)->name) name

/* struct fi_ops_av as it is from 1.20 on. libfabric checks the later entries for NULL. */
struct weft_ops_av {
	size_t size;
	WEFT_AV_OP(insert);
	WEFT_AV_OP(insertsvc);
	WEFT_AV_OP(insertsym);
	WEFT_AV_OP(remove);
	WEFT_AV_OP(lookup);
	WEFT_AV_OP(straddr);
	WEFT_AV_OP(av_set);
	void (*insert_auth_key)(void);
	void (*lookup_auth_key)(void);
	int (*set_user_id)(struct fid_av *av, fi_addr_t addr, fi_addr_t id, uint64_t flags);
};

#endif

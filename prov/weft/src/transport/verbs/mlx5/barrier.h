/* The order in which a card sees our stores, and in which we see its own. */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_BARRIER_H
#define WEFT_TRANSPORT_VERBS_MLX5_BARRIER_H

/*
 * weft_mlx5_publish: earlier loads and stores of host memory come before later stores to it.
 * weft_mlx5_acquire: the load of an owner bit comes before later loads and stores.
 * weft_mlx5_flush: earlier stores of any kind, write-combined ones too, leave before later ones.
 */
#if defined(__x86_64__)

enum { WEFT_MLX5_HAS_BARRIERS = 1, WEFT_MLX5_HAS_BLUEFLAME = 1 };
#define weft_mlx5_publish() __asm__ volatile("" ::: "memory")
#define weft_mlx5_acquire() __asm__ volatile("" ::: "memory")
#define weft_mlx5_flush() __asm__ volatile("sfence" ::: "memory")

#elif defined(__aarch64__)

enum { WEFT_MLX5_HAS_BARRIERS = 1, WEFT_MLX5_HAS_BLUEFLAME = 0 };
#define weft_mlx5_publish() __asm__ volatile("dmb osh" ::: "memory")
#define weft_mlx5_acquire() __asm__ volatile("dmb oshld" ::: "memory")
#define weft_mlx5_flush() __asm__ volatile("dsb st" ::: "memory")

#else

/* These don't order a device's registers, so the self-check refuses such a processor. */
enum { WEFT_MLX5_HAS_BARRIERS = 0, WEFT_MLX5_HAS_BLUEFLAME = 0 };
#define weft_mlx5_publish() __sync_synchronize()
#define weft_mlx5_acquire() __sync_synchronize()
#define weft_mlx5_flush() __sync_synchronize()

#endif

#endif

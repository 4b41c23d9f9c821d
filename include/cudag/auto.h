/* Optional controls for a program that is linked with cudag-auto. This header is plain C. */
#ifndef CUDAG_AUTO_H
#define CUDAG_AUTO_H

#ifdef __cplusplus
extern "C" {
#endif

/** What cudag-auto has done in this process so far. */
typedef struct cudag_auto_counts { /* NOLINT(modernize-use-using,readability-identifier-naming) */
  unsigned long long batched;      /**< Launches, small fills and small copies that ran in graphs. */
  unsigned long long not_batched;  /**< Those that went to the stream one by one. */
  unsigned long long graphs;       /**< Graph launches. */
  const char* off;                 /**< Why batching is off for good, or null. It lasts until exit. */
} cudag_auto_counts;

/** Queues the launches that are being held back. It does not wait for them. */
void cudag_auto_flush(void);

/** With 0, queues what is held and passes all later calls straight on. Any other value undoes that, unless
 *  batching is off for good. */
void cudag_auto_enable(int on);

/** Queues what is held, and returns the counts. */
cudag_auto_counts cudag_auto_stats(void);

#ifdef __cplusplus
}
#endif

#endif

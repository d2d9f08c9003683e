/* rbmfast's interface for other extension modules. Nothing is linked: call rbmfast_import()
 * once, holding the GIL, and keep the table that it returns.
 *
 * Every function in the table may be called with or without the GIL, and runs on the calling
 * thread alone. Matrices are contiguous and row-major. Later versions only add to the table. */
#ifndef RBMFAST_H
#define RBMFAST_H

#include <Python.h>
#include <stdint.h>

#define RBMFAST_API_VERSION 1

enum {
    RBMFAST_OK,
    RBMFAST_BAD_ARGUMENT, /* a NULL, a size or setting out of range, or a parameter not finite */
    RBMFAST_BAD_DATA,     /* NaN or infinity; for cd_update, a value outside [0, 1] */
    RBMFAST_NO_MEMORY,
    RBMFAST_INTERRUPTED, /* by Ctrl-C */
};

/* A Bernoulli RBM, with its workspace and random stream. One thread may use it at a time. */
typedef struct RbmfastRBM RbmfastRBM;

typedef struct {
    int version;

    /* These three take the GIL for a moment. `weights` is visible by hidden, and is copied. */
    int (*rbm_new)(Py_ssize_t n_visible, Py_ssize_t n_hidden, const float *weights,
                   const float *visible_bias, const float *hidden_bias, Py_ssize_t largest_batch,
                   uint64_t seed, RbmfastRBM **out);
    void (*rbm_free)(RbmfastRBM *rbm);
    int (*rbm_parameters)(RbmfastRBM *rbm, float *weights, float *visible_bias, float *hidden_bias);

    /* These four never touch the GIL. gibbs works in place. cd_update makes one plain CD-k step
     * on up to largest_batch rows, and changes nothing if it refuses them. */
    int (*hidden_means)(RbmfastRBM *rbm, const float *visible, Py_ssize_t n_rows, float *out);
    int (*visible_means)(RbmfastRBM *rbm, const float *hidden, Py_ssize_t n_rows, float *out);
    int (*gibbs)(RbmfastRBM *rbm, float *visible, Py_ssize_t n_rows, Py_ssize_t n_steps);
    int (*cd_update)(RbmfastRBM *rbm, const float *visible, Py_ssize_t n_rows, Py_ssize_t k,
                     double learning_rate);

    /* Minimises sum(fields[i] s[i]) + sum(couplings[e] s[first[e]] s[second[e]]) over spins of
     * -1 and 1. `states` is n_reads by n_spins. It holds the GIL only before and after the sweeps. */
    int (*anneal)(Py_ssize_t n_spins, const double *fields, Py_ssize_t n_edges, const int64_t *first,
                  const int64_t *second, const double *couplings, Py_ssize_t n_reads,
                  Py_ssize_t n_sweeps, uint64_t seed, int8_t *states, double *energies);
} RbmfastAPI;

/* NULL, with a Python exception set, if rbmfast is missing or older than this header. */
static inline const RbmfastAPI *rbmfast_import(void)
{
    PyObject *module = PyImport_ImportModule("rbmfast._core.embedding");
    if (!module) return NULL;
    Py_DECREF(module);
    const RbmfastAPI *api = (const RbmfastAPI *)PyCapsule_Import("rbmfast._core.embedding.api", 0);
    if (api && api->version < RBMFAST_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "this module was built for a newer rbmfast");
        return NULL;
    }
    return api;
}

#endif

/* A C extension that anneals with rbmfast. */
#include <rbmfast.h>

enum { N_SPINS = 9, N_READS = 4 };

static const RbmfastAPI *api;

/* The lowest energy found for a ring of nine spins with one coupling. */
static PyObject *anneal_ring(PyObject *Py_UNUSED(module), PyObject *argument)
{
    double coupling = PyFloat_AsDouble(argument);
    if (PyErr_Occurred()) return NULL;
    double fields[N_SPINS] = {0}, couplings[N_SPINS], energies[N_READS];
    int64_t first[N_SPINS], second[N_SPINS];
    int8_t states[N_READS * N_SPINS];
    for (int i = 0; i < N_SPINS; i++) {
        first[i] = i;
        second[i] = (i + 1) % N_SPINS;
        couplings[i] = coupling;
    }
    int code;
    Py_BEGIN_ALLOW_THREADS
    code = api->anneal(N_SPINS, fields, N_SPINS, first, second, couplings, N_READS, 100, 0, states,
                       energies);
    Py_END_ALLOW_THREADS
    if (code != RBMFAST_OK) return PyErr_Format(PyExc_ValueError, "rbmfast returned error %d", code);
    double lowest = energies[0];
    for (int i = 1; i < N_READS; i++) lowest = energies[i] < lowest ? energies[i] : lowest;
    return PyFloat_FromDouble(lowest);
}

static PyMethodDef methods[] = {{"anneal_ring", anneal_ring, METH_O, NULL}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "downstream_c", .m_methods = methods};

PyMODINIT_FUNC PyInit_downstream_c(void)
{
    api = rbmfast_import();
    return api ? PyModule_Create(&module) : NULL;
}

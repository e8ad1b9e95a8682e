//! Sets `Py_3_11` and its like for the interpreter that the extension is built for.

fn main() {
    pyo3_build_config::use_pyo3_cfgs();
}

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyMemoryView};

/// A range of memory that Python code has named. It may be unreadable, even as a buffer: think of an `mmap`
/// of a file that has shrunk. So it is only ever read with a checked copy.
pub(super) struct Memory {
    pub(super) address: usize,
    pub(super) size: usize,
    /// Keeps a buffer from being resized or freed.
    _buffer: Option<PyUntypedBuffer>,
}

impl Memory {
    /// From an address and a size, or from a buffer and perhaps the size of its start.
    pub(super) fn new(place: &Bound<'_, PyAny>, size: Option<usize>) -> PyResult<Self> {
        // NumPy's integers are buffers as well, so an address is tried first.
        match place.extract::<usize>() {
            Ok(address) => {
                let size = size.ok_or_else(|| PyTypeError::new_err("an address needs a size"))?;
                Ok(Self { address, size, _buffer: None })
            }
            Err(_) if place.is_instance_of::<PyInt>() => {
                Err(PyValueError::new_err(format!("{place} is not an address")))
            }
            Err(_) => Self::of_buffer(place, size),
        }
    }

    fn of_buffer(place: &Bound<'_, PyAny>, size: Option<usize>) -> PyResult<Self> {
        // The view fills in the strides, which ctypes leaves out.
        let view = PyMemoryView::from(place)?;
        let scalar = view.getattr("ndim")?.extract::<u32>()? == 0;
        if scalar {
            let advice = "pass an address as an int, such as ctypes.cast(pointer, ctypes.c_void_p).value";
            return Err(PyTypeError::new_err(format!("{} is not an array: {advice}", place.get_type())));
        }
        let buffer = PyUntypedBuffer::get(&view)?;
        let length = buffer.len_bytes();
        match size.unwrap_or(length) {
            _ if !buffer.is_c_contiguous() => Err(PyValueError::new_err("the buffer is not contiguous")),
            size if size > length => Err(PyValueError::new_err(format!(
                "the size is {size}, but the buffer has only {length} bytes"
            ))),
            size => Ok(Self { address: buffer.buf_ptr().addr(), size, _buffer: Some(buffer) }),
        }
    }
}

/* Runs Python's own main. */
int Py_BytesMain(int count, char **arguments);
/* A program that names a library's variable gets a copy of it. */
extern char PyCode_Type[];
char *volatile type_of_code;

int main(int count, char **arguments) {
    type_of_code = PyCode_Type;
    return Py_BytesMain(count, arguments);
}

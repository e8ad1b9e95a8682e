// As the system's class loader, it holds the JVM in its start until the file `go` appears.
public class SlowStart extends ClassLoader {
    public SlowStart(ClassLoader parent) throws Exception {
        super(parent);
        new java.io.FileOutputStream("starting").close();
        while (!new java.io.File("go").exists()) Thread.sleep(10);
    }
}

import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NNConf;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NSConf;

/** A standby name node, an active one and a data node. Arguments: a folder, and the two HTTP ports. */
public final class Hdfs {
    public static void main(String[] args) throws Exception {
        Configuration configuration = new Configuration();
        // So that a listing takes several pages.
        configuration.setInt("dfs.ls.limit", 7);
        NSConf service = new NSConf("hdfs")
                .addNN(new NNConf("standby").setHttpPort(Integer.parseInt(args[1])))
                .addNN(new NNConf("active").setHttpPort(Integer.parseInt(args[2])));
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(configuration, new File(args[0]))
                .nnTopology(new MiniDFSNNTopology().addNameservice(service))
                .build();
        cluster.waitActive();
        cluster.transitionToActive(1);

        FileSystem files = cluster.getFileSystem(1);
        Path home = new Path("/kasen");
        files.mkdirs(home, new FsPermission("700"));
        files.setOwner(home, "kasen", "kasen");
        System.out.println("ready");
        Thread.currentThread().join();
    }
}

import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topic settings as a managed cluster does, for topics whose names begin with "managed". */
public class StrictPolicy implements CreateTopicPolicy {
    private static final Set<String> ALLOWED = Set.of("cleanup.policy", "retention.ms", "delete.retention.ms");

    public void validate(RequestMetadata request) {
        if (!request.topic().startsWith("managed")) return;
        if (!ALLOWED.containsAll(request.configs().keySet())) throw new PolicyViolationException("not allowed");
        if (Long.parseLong(request.configs().getOrDefault("retention.ms", "0")) > 30 * 86_400_000L)
            throw new PolicyViolationException("retention.ms is too long");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
